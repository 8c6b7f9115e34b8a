# The claims of Zhang et al. `paper` tests them with the authors' attacks. `audit` keeps their threat model and their
# predictor (no clipping, mean logits of five samples) and adds the adaptive attack, unless a note says otherwise.
- id: sebr-large-gain
  words: On MNIST's MLP, SEBR gains 20 points or more at ε = 0.16.
  source: Zhang et al., Table 2, under FGSM only. Their own PGD shows a far smaller gain.
  tests:
    - {protocol: paper, experiment: mlp-mnist, metric: adversarial_accuracy, where: {attack: fgsm, epsilon: 0.16},
       along: sebr_lambda, above: 0.2, note: Under FGSM}
    - {protocol: audit, experiment: audit-mlp-mnist, metric: adversarial_accuracy,
       where: {attack: strongest, clip: false, epsilon: 0.16},
       treatment: {defence: sebr}, control: {defence: none}, above: 0.2, note: Under the adaptive attack}

- id: sebr-mlp-mnist
  words: SEBR makes MNIST's MLP more robust at the medium ε.
  source: Zhang et al., Table 2
  tests:
    - {protocol: paper, experiment: mlp-mnist, metric: adversarial_accuracy, along: sebr_lambda, each: attack,
       where: {attack: [fgsm, pgd_released], epsilon: 0.16}, above: 0, note: Under FGSM and under PGD}
    - {protocol: audit, experiment: audit-mlp-mnist, metric: adversarial_accuracy, each: clip,
       where: {attack: strongest, epsilon: 0.16}, treatment: {defence: sebr}, control: {defence: none}, above: 0,
       note: &both "Under the adaptive attack, both unclipped and clipped against the predictive"}

- id: sebr-small-noise
  words: SEBR makes MNIST's MLP more robust at the small ε.
  source: Zhang et al., Table 2
  tests:
    - {protocol: paper, experiment: mlp-mnist, metric: adversarial_accuracy, along: sebr_lambda, each: attack,
       where: {attack: [fgsm, pgd_released], epsilon: 0.04}, above: 0, note: Under FGSM and under PGD}
    - {protocol: audit, experiment: audit-small-radius, metric: adversarial_accuracy, where: {attack: strongest},
       along: sebr_lambda, above: 0, note: Under the adaptive attack}

- id: sebr-mlp-fashion
  words: SEBR makes Fashion-MNIST's MLP more robust at the medium ε.
  source: Zhang et al., Table 2
  tests:
    - {protocol: paper, experiment: mlp-fashion, metric: adversarial_accuracy, along: sebr_lambda, each: attack,
       where: {attack: [fgsm, pgd_released], epsilon: 0.1}, above: 0, note: Under FGSM and under PGD}
    - {protocol: audit, experiment: audit-mlp-fashion, metric: adversarial_accuracy, each: clip,
       where: {attack: strongest, epsilon: 0.1}, along: sebr_lambda, above: 0, note: *both}

- id: sebr-lenet
  words: SEBR makes MNIST's LeNet more robust at the medium ε.
  source: Zhang et al., Table 2
  tests:
    - {protocol: paper, experiment: lenet-mnist, metric: adversarial_accuracy, along: sebr_lambda, each: attack,
       where: {attack: [fgsm, pgd_released], epsilon: 0.08}, above: 0, note: Under FGSM and under PGD}
    - {protocol: audit, experiment: audit-lenet-mnist, metric: adversarial_accuracy, each: clip,
       where: {attack: strongest, epsilon: 0.08}, along: sebr_lambda, above: 0, note: *both}

- id: sebr-everywhere
  words: SEBR is more robust for every network and data set, against small, medium and large noise.
  source: Zhang et al., Section 6.2
  tests:
    - {protocol: paper, experiment: [mlp-mnist, mlp-fashion, lenet-mnist, lenet-fashion],
       metric: adversarial_accuracy, where: {attack: [fgsm, pgd_released]}, along: sebr_lambda,
       each: [experiment, attack, epsilon], above: 0, note: All 24 attacked cells of Table 2}
    - {protocol: audit, experiment: audit-mlp-mnist, metric: adversarial_accuracy, above: 0,
       where: {attack: strongest, clip: false}, treatment: {defence: sebr}, control: {defence: none},
       note: &medium "Three networks at the medium ε, and MNIST's MLP at the small one"}
    - {protocol: audit, experiment: [audit-small-radius, audit-mlp-fashion, audit-lenet-mnist], above: 0,
       metric: adversarial_accuracy, where: {attack: strongest, clip: false}, along: sebr_lambda, each: experiment,
       note: *medium}

- id: sebr-clean
  words: On MNIST, SEBR costs less than one point of clean accuracy.
  source: Zhang et al., Section 6.2
  tests:
    - &clean {protocol: paper, experiment: mlp-mnist, metric: clean_accuracy, along: sebr_lambda, above: -0.01,
       note: The MLP with the mean logits of five samples}
    - {<<: *clean, experiment: lenet-mnist, note: LeNet with the mean logits of five samples}
    - {protocol: audit, experiment: audit-mlp-mnist, metric: clean_accuracy,
       treatment: {defence: sebr}, control: {defence: none}, above: -0.01, note: The MLP's predictive at T = 100}
    - {protocol: audit, experiment: audit-lenet-mnist, metric: clean_accuracy, along: sebr_lambda, above: -0.01,
       note: LeNet's predictive at T = 30}

- id: sebr-adversarial
  words: After adversarial training, SEBR still adds robustness against larger noise.
  source: Zhang et al., Table 3
  tests:
    - {protocol: paper, experiment: mlp-adversarial, metric: adversarial_accuracy, along: sebr_lambda,
       where: {attack: [fgsm, pgd_released], epsilon: [0.22, 0.3]}, each: [attack, epsilon], above: 0,
       note: The MLP at the large ε}

- id: sebr-lambda
  words: Robustness rises with λ up to 0.02, and falls beyond it.
  source: Zhang et al., Figure 3. A verdict needs several seeds, and sebr-small has one.
  tests:
    - {protocol: paper, experiment: lambdas, metric: adversarial_accuracy, where: {attack: fgsm, epsilon: 0.1},
       treatment: {sebr_lambda: 0.02}, control: {sebr_lambda: 0.005}, above: 0, note: λ = 0.02 against 0.005}
    - {protocol: paper, experiment: lambdas, metric: adversarial_accuracy, where: {attack: fgsm, epsilon: 0.1},
       treatment: {sebr_lambda: 0.02}, control: {sebr_lambda: 0.1}, above: 0, note: λ = 0.02 against 0.1}

- id: sebr-constant
  words: SEBR lowers the expected spectral norms, and with them the Lipschitz constant.
  source: Zhang et al., Theorem 1 and Figure 2
  tests:
    - {protocol: paper, experiment: mlp-mnist, metric: product_bound, along: sebr_lambda, effect: ratio, below: 1,
       note: The product of the layers' expected norms}
    - {protocol: audit, experiment: audit-mlp-mnist, metric: bracket_lower, effect: ratio, below: 1,
       treatment: {defence: sebr}, control: {defence: none}, note: The lower bound by gradient ascent}
    - {protocol: audit, experiment: audit-mlp-fashion, metric: bracket_lower, effect: ratio, below: 1,
       along: sebr_lambda, note: The lower bound by gradient ascent}

- id: sebr-spectral
  words: The gain comes from the spectral bound, not merely from smaller weights.
  source: Implied by Zhang et al., who run no such control
  tests:
    - {protocol: paper, experiment: audit-mlp-mnist, metric: adversarial_accuracy, above: 0, where: {attack: fgsm},
       treatment: {defence: sebr}, control: {defence: tight prior}, note: "Against a tighter prior, under FGSM"}
    - {protocol: audit, experiment: audit-mlp-mnist, metric: adversarial_accuracy, above: 0, each: clip,
       where: {attack: strongest}, treatment: {defence: sebr}, control: {defence: tight prior},
       note: "Against a tighter prior, under the adaptive attack, both unclipped and clipped"}

- id: sebr-epistemic
  words: SEBR lowers the epistemic uncertainty.
  source: Zhang et al., Theorem 3 and Figure 4
  tests:
    - {protocol: paper, experiment: uncertainty, metric: adversarial_epistemic_uncertainty, where: {attack: fgsm},
       along: sebr_lambda, below: 0, note: Under FGSM at ε = 0.1}
    - {protocol: audit, experiment: audit-mlp-mnist, metric: epistemic_uncertainty, below: 0,
       treatment: {defence: sebr}, control: {defence: none}, note: On clean images at T = 100}
    - {protocol: audit, experiment: audit-mlp-fashion, metric: epistemic_uncertainty, below: 0, along: sebr_lambda,
       note: On clean images at T = 30}

- id: sebr-aleatoric
  words: SEBR lowers the aleatoric uncertainty.
  source: Zhang et al., Section 5 and Figure 4
  tests:
    - {protocol: paper, experiment: uncertainty, metric: adversarial_aleatoric_uncertainty, where: {attack: fgsm},
       along: sebr_lambda, below: 0, note: Under FGSM at ε = 0.1}
    - {protocol: audit, experiment: audit-mlp-mnist, metric: aleatoric_uncertainty, below: 0,
       treatment: {defence: sebr}, control: {defence: none}, note: On clean images at T = 100}
    - {protocol: audit, experiment: audit-mlp-fashion, metric: aleatoric_uncertainty, below: 0, along: sebr_lambda,
       note: On clean images at T = 30}

- id: sebr-confidence
  words: SEBR makes the predictions more confident, and that is an improvement.
  source: Zhang et al., Section 6.3
  tests:
    - {protocol: paper, experiment: uncertainty, metric: adversarial_total_uncertainty, where: {attack: fgsm},
       along: sebr_lambda, below: 0, note: Total uncertainty under FGSM at ε = 0.1}
    - {protocol: audit, experiment: audit-mlp-mnist, metric: brier, below: 0,
       treatment: {defence: sebr}, control: {defence: none}, note: The Brier score on clean images}
    - {protocol: audit, experiment: audit-mlp-fashion, metric: brier, below: 0, along: sebr_lambda,
       note: The Brier score on clean images}

- id: sebr-faster
  words: Training with the bound is faster than regularising the expected norm directly.
  source: Zhang et al., Table 1
  tests:
    - {protocol: paper, experiment: timing, metric: seconds_per_step, treatment: {variant: direct},
       control: {variant: sebr_literal}, effect: ratio, above: 1, note: Direct over the literal estimator}

- id: sebr-cifar
  words: SEBR makes VGG16 more robust on CIFAR.
  source: Zhang et al., Section 6.2
  tests:
    - {protocol: paper, experiment: vgg16, metric: adversarial_accuracy, where: {attack: pgd_sign},
       along: sebr_lambda, each: [dataset, epsilon], above: 0, note: Under PGD at each ε}
