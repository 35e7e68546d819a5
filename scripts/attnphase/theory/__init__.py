"""This package solves state evolution: the equations of a model at d → ∞ and a fixed α.

docs/model.md has the equations. These terms describe the model:

- A sentence is one of the α d training examples: L tokens, each a vector of d coordinates with
  noise of size σ, and a label y. A fresh sentence is one that the student was not trained on.
- The student's weights W have R columns, each a vector of length d. Its fields z are the L × R
  products of a sentence's tokens with W/√d, and the loss depends on y and z. A typical field,
  `proximal.field`, is the size of an entry of z over which the loss changes.
- The directions are K orthonormal vectors, such as the teacher's weights, on which the labels
  depend. The tokens' components along them are u, and η = u/σ.
- The scalars are trained numbers besides W, such as a bias. The loss's extra `arguments` are those,
  followed by the Gram matrix WᵀW/d if the loss depends on it.
- A `Task` is a model with its penalties: the ridge λ, an L1 penalty, and any `norm` at which each
  column's ‖w‖²/d is held. The risk is the sum of the losses and the penalties. A `System` is a task
  at d = ∞.
- A chain is a sequence of fits, or trainings, in which a later model sees the frozen student of the
  earlier fit. The earlier weights then count as further directions.

These describe the equations:

- On a fresh sentence the student's field is μ = m + C^½ (a η + B ξ), with a standard normal ξ. Here
  a holds the overlaps of the columns with the directions, times σ. B is the noise, from the rest of
  the weights, and q = a aᵀ + B². Most models have C = I, m = 0 and B² = S Sᵀ. Otherwise C is the
  tokens' correlation, and m = P c comes from the overlaps c with the tokens' positions P.
- On a training sentence the field z minimises ½ (z − μ)ᵀ (C ⊗ V)⁻¹ (z − μ) + loss(y, z), where
  V = F Fᵀ. This is the proximal problem, and its minimum M is the Moreau envelope. The force is
  f = (C ⊗ V)⁻¹ (z − μ), and g = C^½ f. It jumps where the lowest minimum passes to another basin. A
  kink is a corner of the loss, such as the hinge's. A `ProximalMinima`, called `minima`, holds the
  minimisers.
- One round of state evolution has two halves. The sentences' half averages the forces into the
  conjugates q̂, V̂ and â, called `hats`. The coordinates' half, `system.prior`, maps those back to
  the overlaps. In it, a row w of W has the variance σ² v and the entries e in the directions, and
  feels a field h with the standard normal noise ζ. It has a closed form for a plain ridge.
  Otherwise there are the further unknowns F₀, G and Γ of the module `state`.
- A `State` holds all the unknowns. It has only k ≤ R columns, where k is its `rank`, since it
  leaves out those that have collapsed to zero and those that the loss ignores. They are orthonormal
  combinations of the model's columns, given by `state.basis` (R, k). The flat vector
  `state.overlaps` holds a and c.
- A symmetry flips or swaps columns and directions, as a → T a D, and leaves the risk as it is. A
  branch is a kind of fixed point that keeps some symmetries, which hold some named overlaps at
  zero. A `Layout` lists those constraints for a state. It has `ties` if they also make entries
  equal. A child branch grows out of a more symmetric parent at a bifurcation.
- A growth factor multiplies a small perturbation of a zero overlap in one round, and marks a saddle
  if it exceeds 1. A turning mode is a perturbation that makes equal columns differ. The replicon
  must be below 1 for replica symmetry to hold.

These describe the numerical methods:

- Means are sums over n nodes, which are weighted sample sentences or coordinates. The nodes come in
  `SCRAMBLES` independent randomisations of a Sobol sequence, called scrambles, whose scatter gives
  the error bars. An array over the nodes has them last, as in (L, R, n), and a mean has the
  scrambles first. `STUDENT_T` standard errors make a 95% error bar.
- `system.counts` has three numbers of nodes: `coarse` for following a branch, `first` for a first
  answer, and the cap `most`. A larger `effort` raises the cap, and tightens the target errors.
- A `Chart` turns the states near one state into vectors. In them, the change that one round asks
  for is the residual, which the solver follows as a flow. An overlap is weak if its part of μ is
  smaller than the noise.
- A `Curve` is one fixed point, followed along α on the coarse nodes. It ends at a bifurcation, or
  at a fold where it turns back. A `Diagram` holds the curves of all the branches of a task.
- A row is a dict with one line of an output table, and has a `status`. A cell is a file in which a
  study stores the result of one computation.
- The loss runs as compiled code. To `confirm` it is to compare it with the model's torch code. A
  difference raises `Mismatch`, and the entry point then starts again with the loss in torch.

To follow one solve, read the modules in this order:

    system        holds the loss, the symmetries and the `law` of the sentences (`model_system`)
    equations     has the fixed-point equations; `ridge` or `prior` has the coordinates' half
    envelope      finds the lowest minimum of the proximal problem at each node, with `proximal`
    newton        goes from a start to a fixed point, in the local coordinates of `chart`
    continuation  follows a fixed point along α, which gives a `curve`
    search        finds a branch's curves, from `starts`, `population`, `switching` and `turning`
    diagram       keeps the curves of all branches, and `record` stores them
    refine        solves a point of a curve again on more nodes; `point` gives its error bars
    stability     computes its growth factors, with `modes` for many columns, and its replicon
    describe      turns it into a row of the table
    verdicts      decides which row is the global minimum
    solve         has the function that does all of this

In a chain of fits, `chain` turns that row into a `stage`, from which `chain_law` makes the nodes of
the next fit.
"""
