# What we recommend at the paper's sizes, which are the config's defaults. BEV, fusion and adapter all train.
# These rates have not been tuned at this size.
steps: 6000
batch: 16
accumulation: 2
warmup: {steps: 4000, lr: 1.0e-4}
optim: {lr: 2.0e-4, encoder_lr: 3.0e-5, gate_lr: 5.0e-3, scale_lr: 1.0e-3, weight_decay: 0.05}
validation: {every: 500}
decode: {strategy: beam, beams: 3, batch: 32}
