# N_q, N_a and the steps of refinement, in four short trainings on view features that take one CPU core each.
base: r2r_cpu
steps: 450
model: {bev: {enabled: false}}
text: {per_route: 1}
warmup: {steps: 2000}
validation: {every: 150, routes: 96}
decode: {strategy: greedy, max_tokens: 80}
sweep:
  concurrency: 2
  space:
    model.queries: [2, 6]
    model.adapter.layers: [10, 20]
    decode.refine: [0, 1, 2]
