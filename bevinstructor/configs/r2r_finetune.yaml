# Human instructions alone, from a pretrained speaker, whose shape and base model come with it. The rates are untuned.
base: r2r_7b
init: ???
steps: 2000
warmup: {steps: 0}
optim: {lr: 5.0e-5, encoder_lr: 1.0e-5, gate_lr: 1.0e-3, scale_lr: 2.5e-4}
validation: {every: 250}
