# The detector, sized for two CPU cores. It has the paper's grid, with twice the heights so that less falls between.
steps: 11000
batch: 32
log_every: 50
checkpoint_every: 500
model:
  bev: {heights: 8, keep_heights: true, width: 64, heads: 4, points: 2, blocks: 1, neck: 48, depth_width: 32}
  head: {width: 128, heads: 4, convolutions: 1, queries: 64, blocks: 1}
losses: {score: 2.0, depth: 1.0}
optim: {lr: 3.5e-3, weight_decay: 0.05, clip: 5.0}
validation: {every: 1000}
