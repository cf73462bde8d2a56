# The whole speaker on SmolLM2-135M, sized for two CPU cores.
steps: 1500
batch: 8
checkpoint_every: 100
model:
  llm: HuggingFaceTB/SmolLM2-135M
  width: 256
  heads: 4
  bev: {cells: 7, radius_m: 4.2, width: 64, heads: 4, points: 2, blocks: 2, depth_bins: 8, depth_width: 16}
  fusion_blocks: 1
  queries: 6
  query_blocks: 2
  route_blocks: 2
  adapter: {layers: 20}
warmup: {steps: 4000, lr: 7.0e-4}
optim: {lr: 1.0e-3, encoder_lr: 1.0e-4, gate_lr: 1.0e-2, scale_lr: 5.0e-3, weight_decay: 0.05}
validation: {every: 500}
# Chosen on val_seen, where greedy decoding scores lower and now and then repeats a sentence without end.
decode: {strategy: beam, beams: 3}
