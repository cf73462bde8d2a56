# The paper's detection stage: its BEV encoder, which is the config's default, for 500 epochs.
# The paper gives neither its head's sizes nor its batch.
epochs: 500
batch: 8
rotate: false
box_depth: false
log_every: 50
checkpoint_every: 1000
optim: {lr: 1.0e-4, betas: [0.9, 0.999], schedule: constant, ramp: 0.0}
validation: {every: 5000}
