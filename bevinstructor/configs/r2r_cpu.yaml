# The whole speaker on SmolLM2-135M, sized for two CPU cores.
steps: 1800
batch: 8
checkpoint_every: 100
model:
  llm: HuggingFaceTB/SmolLM2-135M
  width: 256
  heads: 4
  bev: {cells: 5, radius_m: 3.5, width: 64, heads: 4, points: 2, blocks: 1, depth_bins: 8, depth_width: 16}
  fusion_blocks: 1
  queries: 2
  query_blocks: 2
  route_blocks: 2
  geometry_gain: 3.0
  vocabulary: trained
  adapter: {layers: 20}
warmup: {steps: 7000, lr: 7.0e-4, time_share: 0.42}
optim: {lr: 1.0e-3, encoder_lr: 1.0e-4, gate_lr: 1.0e-2, scale_lr: 5.0e-3, weight_decay: 0.05}
validation: {every: 600}
decode: {strategy: consensus, beams: 3, batch: 192}
