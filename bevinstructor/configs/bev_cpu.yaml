# The detector, sized for two CPU cores.
steps: 20000
batch: 16
log_every: 50
checkpoint_every: 1000
model:
  bev: {width: 64, heads: 4, points: 2, blocks: 1, neck: 48, keep_heights: true, depth_bins: 24, depth_width: 32}
  head: {width: 64, heads: 4, convolutions: 2, queries: 64, blocks: 1}
optim: {lr: 3.0e-3, weight_decay: 0.05, clip: 5.0}
validation: {every: 2000}
