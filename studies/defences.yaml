# yaml-language-server: $schema=study.schema.json
title: What makes a Bayesian network robust?
description: >
  Eight defences, each from weak to strong, on the small network of Blaas & Roberts with the same data and epochs, under
  the adaptive attack. Neither paper runs such a comparison, and the claims are ours. The strengths in the table were
  chosen on validation images, in the study tuning.
cost: about 55 min on two cores
figures: {main: plain-measures}
tables:
  main:
    title: Each defence at its chosen strength
    experiment: chosen
    rows: method
    across: dataset
    columns:
      - {metric: clean_accuracy, heading: Clean (%)}
      - {metric: adversarial_accuracy, heading: Under attack (%)}
      - {metric: predictive_certified_accuracy, heading: Proved (%)}
experiments:
  plain:
    title: No defence
    extends: parts/audit-blaas.certificates
    prior_variance: 1
    grid:
      seed: [10, 20, 30, 40, 50]
    attacks: {method: adaptive, epsilon: 0.1}
    lipschitz: {bracket: false, prior: false}
    certificate: false
    report: {section: "Which measure tells robustness?"}
    origins: {sebr_lambda: assumed, seed: assumed, prior_variance: assumed, attacks.epsilon: stated}
  prior: {title: A tighter prior, extends: plain, prior_variance: [0.3, 0.1, 0.03]}
  decay: {title: Weight decay, extends: plain, penalty: weight_decay, sebr_lambda: [0.0006, 0.002, 0.006]}
  sebr: {title: SEBR, extends: plain, sebr_lambda: [0.006, 0.02, 0.06]}
  jacobian: {title: Jacobian penalty, extends: plain, penalty: jacobian, sebr_lambda: [0.01, 0.03, 0.1]}
  fgsm:
    title: FGSM training
    extends: plain
    grid: {training.adversarial_epsilon: [0.05, 0.1, 0.2]}
  pgd:
    title: PGD training
    extends: plain
    training: {adversarial_method: pgd, adversarial_steps: 3}
    grid: {training.adversarial_epsilon: [0.03, 0.06, 0.1]}
  trades:
    title: TRADES
    extends: plain
    training: &trades {adversarial_method: trades, adversarial_steps: 3, adversarial_epsilon: 0.1}
    grid: {training.adversarial_beta: [0.3, 1, 6]}
  interval:
    title: Interval training
    extends: plain
    training: {adversarial_method: interval}
    grid: {training.adversarial_epsilon: [0.02, 0.05, 0.1]}
  map:
    title: Not Bayesian (MAP)
    description: One network, fitted under the same priors.
    extends: plain
    inference: map
    prior_variance: [1, 0.1]
    # It has no draws to keep secret. This only lets it share a column with the others.
    attacks: &unknown {method: adaptive, epsilon: 0.1, knows: posterior}
  sgd:
    title: Trained with SGD
    description: The recipe that matches the table of Blaas & Roberts, in place of Adam.
    extends: plain
    training: {optimizer: sgd, learning_rate: 0.3, schedule: constant, initial_mean_scale: 0.03}
    prior_variance: [1, 0.1]
  rescaled:
    title: The last layer rescaled
    extends: plain
    grid:
      network:
        No defence: {}
        SEBR: {sebr_lambda: 0.02}
        TRADES: {training: *trades}
    lipschitz: false
    rescaling: {factors: [0.1, 1, 10]}
  chosen:
    title: Which defence helps most?
    description: >
      Each defence at the strength that was most robust on validation images. The prior's is the strongest that was
      tried, and weight decay's the weakest. TRADES, which did best there, also trains one network that is not Bayesian.
    extends: plain
    grid:
      method:
        No defence: {}
        A tighter prior: {prior_variance: 0.03}
        Weight decay: {penalty: weight_decay, sebr_lambda: 0.0006}
        SEBR: {sebr_lambda: 0.02}
        Jacobian penalty: {penalty: jacobian, sebr_lambda: 0.03}
        FGSM training: {training: {adversarial_epsilon: 0.1}}
        PGD training: {training: {adversarial_method: pgd, adversarial_steps: 3, adversarial_epsilon: 0.06}}
        TRADES: {training: *trades}
        Interval training: {training: {adversarial_method: interval, adversarial_epsilon: 0.05}}
        Not Bayesian (MAP): {inference: map, attacks: *unknown}
        MAP with TRADES: {inference: map, attacks: *unknown, training: *trades}
    predictive: {epsilon: [0.03, 0.1], images: 100, draws: 1000}
    report: {section: "Which defence helps most?"}
  frontier-sebr:
    title: SEBR
    extends: parts/audit-blaas.certificates
    prior_variance: 1
    grid:
      sebr_lambda: &strengths [0, 0.0006, 0.002, 0.006, 0.02]
      seed: [10, 20, 30, 40, 50]
    attacks: {method: adaptive, epsilon: 0.1}
    lipschitz: false
    certificate: false
    report: {section: Clean against robust accuracy}
    origins: {sebr_lambda: assumed, seed: assumed, prior_variance: assumed, attacks.epsilon: stated}
  frontier-decay:
    title: Weight decay
    description: On 5,000 images, λ pulls on the means as a prior of variance 1 / (5,000 λ) does.
    extends: frontier-sebr
    penalty: weight_decay
  frontier-prior:
    title: A tighter prior
    extends: frontier-sebr
    sebr_lambda: 0
    grid:
      prior_variance: [1, 0.3, 0.1, 0.03, 0.01]
claims:
  - id: rescaling
    words: >-
      Shrinking a network's Lipschitz constant a hundredfold, by scaling its last layer, changes its accuracy under attack
      by less than five points.
    tests:
      - {protocol: adaptive, experiment: rescaled, metric: rescaled_accuracy, above: -0.05, below: 0.05,
         treatment: {variant: 0.1}, control: {variant: 10}, each: [dataset, network]}
  - id: training-beats-shrinking
    words: Training against attacks with TRADES makes a network more robust than a tighter prior, weight decay or SEBR does.
    tests:
      - &chosen
        protocol: adaptive
        experiment: chosen
        metric: adversarial_accuracy
        where: {attack: adaptive}
        treatment: {method: TRADES}
        control: {method: [A tighter prior, Weight decay, SEBR]}
        each: [dataset, method]
        above: 0
  - id: bayes-alone
    words: Without a defence, the Bayesian network is more robust than a single network under the same prior.
    tests:
      - {<<: *chosen, treatment: {method: No defence}, control: {method: Not Bayesian (MAP)}, each: dataset}
  - id: bayes-defended
    words: With TRADES, being Bayesian adds less than three points of accuracy under attack.
    tests:
      - {<<: *chosen, control: {method: MAP with TRADES}, each: dataset, above: null, below: 0.03}
  - id: interval-proves
    words: Interval training lets more images be proved safe at ε = 0.1 than TRADES or SEBR does.
    tests:
      - {<<: *chosen, protocol: proof, metric: predictive_certified_accuracy, upper: predictive_certified_accuracy,
         where: {epsilon: 0.1}, treatment: {method: Interval training}, control: {method: [TRADES, SEBR]}}
  - id: frontier-prior
    words: At the paper's λ, SEBR is more robust than each of five priors alone.
    tests:
      - {protocol: adaptive, metric: adversarial_accuracy, where: {attack: adaptive}, above: 0,
         treatment: &sebr {experiment: frontier-sebr, sebr_lambda: 0.02, prior_variance: 1},
         control: {experiment: frontier-prior}, each: [dataset, prior_variance]}
  - id: frontier-decay
    words: At the paper's λ, SEBR is more robust than weight decay at four strengths, or none.
    tests:
      - {protocol: adaptive, metric: adversarial_accuracy, where: {attack: adaptive}, above: 0,
         treatment: *sebr, control: {experiment: frontier-decay}, each: [dataset, sebr_lambda]}
