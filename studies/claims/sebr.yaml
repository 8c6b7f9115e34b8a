# The claims of Zhang et al. `paper` tests them with the authors' attacks. `adaptive` keeps their threat model and their
# predictor, and takes the area under the curve of accuracy against ε; `clipped` is the same within [0, 1]. `audit` is
# the test of the shortly trained networks, at single radii. `clean` is there because their Section 6.3 claims lower
# uncertainties on clean images too.
- id: sebr-mlp-mnist
  words: SEBR makes MNIST's MLP more robust.
  source: Zhang et al., Table 2
  tests:
    - &paper {protocol: paper, experiment: mlp-mnist, metric: adversarial_accuracy, along: sebr_lambda, above: 0,
       where: {attack: [fgsm, pgd_released]}, each: [attack, epsilon], note: Under FGSM and PGD at each ε}
    - &adaptive {protocol: adaptive, experiment: curve-mlp-mnist, metric: adversarial_area, along: sebr_lambda,
       above: 0, note: The area under the adaptive attack's curve}
    - &clipped {<<: *adaptive, protocol: clipped, experiment: clipped-mlp-mnist}
    - &audit {protocol: audit, experiment: audit-small-radius, metric: adversarial_accuracy, above: 0, each: clip,
       where: {attack: strongest}, along: sebr_lambda, note: "Under the adaptive attack, unclipped and clipped"}
    - {<<: *audit, experiment: audit-mlp-mnist, along: null, treatment: {defence: sebr}, control: {defence: none}}

- id: sebr-mlp-fashion
  words: SEBR makes Fashion-MNIST's MLP more robust.
  source: Zhang et al., Table 2
  tests:
    - {<<: *paper, experiment: mlp-fashion, guessed: true}
    - {<<: *adaptive, experiment: curve-mlp-fashion, guessed: true}
    - {<<: *clipped, experiment: clipped-mlp-fashion, guessed: true}
    - {<<: *audit, experiment: audit-mlp-fashion, guessed: true}

- id: sebr-lenet
  words: SEBR makes MNIST's LeNet more robust.
  source: Zhang et al., Table 2
  tests:
    - {<<: *paper, experiment: lenet-mnist, guessed: true}
    - {<<: *adaptive, experiment: curve-lenet-mnist, guessed: true}
    - {<<: *audit, experiment: audit-lenet-mnist, guessed: true}

- id: sebr-everywhere
  words: SEBR is more robust for every network and data set, against small, medium and large noise.
  source: Zhang et al., Section 6.2
  tests:
    - {<<: *paper, experiment: [mlp-mnist, mlp-fashion, lenet-mnist, lenet-fashion], guessed: true,
       each: [experiment, attack, epsilon], note: All 24 attacked cells of Table 2}

- id: sebr-clean
  words: On MNIST, SEBR costs only a little clean accuracy.
  source: Zhang et al., Section 6.2. They lose 0.2 points; the bar of one point is ours.
  tests:
    - &clean {protocol: paper, experiment: mlp-mnist, metric: clean_accuracy, along: sebr_lambda, above: -0.01,
       note: With the mean logits of five samples}
    - {<<: *clean, experiment: lenet-mnist, guessed: true}

- id: sebr-adversarial
  words: After adversarial training, SEBR still adds robustness against larger noise.
  source: Zhang et al., Table 3
  tests:
    - &large {<<: *paper, experiment: mlp-adversarial, where: {attack: [fgsm, pgd_released], epsilon: [0.22, 0.3]},
       guessed: true, note: Under FGSM and PGD at the large ε}
    - {<<: *large, experiment: lenet-adversarial, where: {attack: [fgsm, pgd_released], epsilon: 0.44}}
    - {<<: *adaptive, experiment: curve-mlp-adversarial, guessed: true}

- id: sebr-lambda
  words: Robustness rises with λ up to 0.02, and falls beyond it.
  source: Zhang et al., Figure 3
  tests:
    - {protocol: paper, experiment: lambdas, metric: adversarial_accuracy, where: {attack: fgsm, epsilon: 0.1},
       treatment: {sebr_lambda: 0.02}, control: {sebr_lambda: [0.005, 0.1]}, each: sebr_lambda, above: 0,
       note: "λ = 0.02 against 0.005 and 0.1, under FGSM"}

- id: sebr-norms
  words: SEBR lowers the layers' expected spectral norms, whose product bounds the Lipschitz constant.
  source: Zhang et al., Theorem 1 and Figure 2
  tests:
    - {protocol: paper, experiment: mlp-mnist, metric: product_bound, along: sebr_lambda, effect: ratio, below: 1,
       note: The product of those norms}

- id: sebr-constant
  words: SEBR lowers the Lipschitz constant itself.
  source: Zhang et al., Section 7. They measure only its bound.
  tests:
    - &constant {protocol: audit, experiment: audit-mlp-fashion, metric: bracket_lower, upper: bracket_upper,
       effect: ratio, below: 1, along: sebr_lambda, guessed: true, note: "Of five fixed samples, between its bounds"}
    - {<<: *constant, experiment: audit-mlp-mnist, along: null, guessed: false,
       treatment: {defence: sebr}, control: {defence: none}}

- id: sebr-epistemic
  words: SEBR lowers the epistemic uncertainty, as the authors' code measures it.
  source: Zhang et al., Figure 4
  tests:
    - &raw {protocol: paper, experiment: epistemic, metric: entropy_deviation, where: {attack: fgsm, variant: raw},
       along: sebr_lambda, effect: ratio, below: 1, note: Under FGSM at ε = 0.1}
    - &scaled {<<: *raw, protocol: scaled, where: {attack: fgsm, variant: scaled},
       note: The same after temperature scaling}
    - &unattacked {<<: *raw, protocol: clean, where: {attack: null, variant: raw},
       note: "On clean images, added after the results were known"}
    - &both {<<: *raw, protocol: clean and scaled, where: {attack: null, variant: scaled},
       note: "On clean images after temperature scaling, added after the results were known"}

- id: sebr-information
  words: SEBR lowers the epistemic uncertainty, as the paper defines it for a classifier.
  source: Zhang et al., Eq. 9 and Section 6.3
  tests:
    - {<<: *raw, metric: mutual_information}
    - {<<: *raw, experiment: uncertainty, metric: adversarial_epistemic_uncertainty, where: {attack: fgsm}}
    - {<<: *scaled, metric: mutual_information}
    - {<<: *unattacked, metric: mutual_information}
    - {<<: *both, metric: mutual_information}

- id: sebr-variance
  words: SEBR lowers the variance of the outputs.
  source: Zhang et al., Eq. 10 and Section 5. Their Theorem 3 proves it only for one step on one layer.
  tests:
    - {<<: *raw, metric: output_variance}
    - {<<: *scaled, metric: output_variance}

- id: sebr-aleatoric
  words: SEBR lowers the aleatoric uncertainty.
  source: Zhang et al., Section 5 and Figure 4
  tests:
    - &aleatoric {<<: *raw, metric: adversarial_aleatoric_uncertainty, where: {attack: fgsm}}
    - {<<: *aleatoric, experiment: uncertainty}
    - {<<: *unattacked, metric: aleatoric_uncertainty, where: {attack: null}}

- id: sebr-faster
  words: Training with the bound is faster than regularising the expected norm directly.
  source: Zhang et al., Table 1. Both implementations are ours.
  tests:
    - {protocol: paper, experiment: timing, metric: seconds_per_step, treatment: {variant: direct},
       control: {variant: sebr_literal}, effect: ratio, above: 1, guessed: true,
       note: Direct over the literal estimator}

- id: sebr-cifar
  words: SEBR makes VGG16 more robust on CIFAR.
  source: Zhang et al., Section 6.2
  tests:
    - {protocol: paper, experiment: vgg16, metric: adversarial_accuracy, where: {attack: pgd_sign},
       along: sebr_lambda, each: [dataset, epsilon], above: 0, note: Under PGD at each ε}
