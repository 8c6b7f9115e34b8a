# Our own questions about the attacks on SEBR's networks.
- id: audit-converged
  words: Ten times the attack's budget lowers the accuracy by less than a point.
  source: Our check on the audit
  tests:
    - {protocol: adaptive, experiment: budget, metric: adversarial_accuracy, where: {attack: adaptive},
       treatment: {budget: usual}, control: {budget: large}, each: sebr_lambda, below: 0.01}
- id: audit-masking
  words: With SEBR, large logits mask FGSM, so that it overstates the accuracy at ε = 0.16.
  source: Our question
  tests:
    - {protocol: rescaled, experiment: rescaled, metric: adversarial_accuracy, above: 0,
       where: {epsilon: 0.16, sebr_lambda: 0.02}, treatment: {attack: fgsm}, control: {attack: fgsm_rescaled}}
- id: audit-unmasked
  words: SEBR still gains under FGSM at ε = 0.16 once the logits are rescaled.
  source: Our question
  tests:
    - {protocol: rescaled, experiment: rescaled, metric: adversarial_accuracy, along: sebr_lambda, above: 0,
       where: {epsilon: 0.16, attack: fgsm_rescaled}}
- id: audit-converged-fashion
  words: On Fashion-MNIST, ten times the attack's budget lowers the accuracy by less than a point.
  source: Our check on the audit
  tests:
    - {protocol: adaptive, experiment: budget-fashion, metric: adversarial_accuracy, where: {attack: adaptive},
       treatment: {budget: usual}, control: {budget: large}, each: sebr_lambda, below: 0.01}
- id: audit-masking-fashion
  words: With SEBR, large logits mask FGSM on Fashion-MNIST, so that it overstates the accuracy at ε = 0.1.
  source: Our question
  tests:
    - {protocol: rescaled, experiment: rescaled-fashion, metric: adversarial_accuracy, above: 0,
       where: {epsilon: 0.1, sebr_lambda: 0.05}, treatment: {attack: fgsm}, control: {attack: fgsm_rescaled}}
- id: audit-unmasked-fashion
  words: SEBR still gains under FGSM at ε = 0.1 on Fashion-MNIST once the logits are rescaled.
  source: Our question
  tests:
    - {protocol: rescaled, experiment: rescaled-fashion, metric: adversarial_accuracy, along: sebr_lambda, above: 0,
       where: {epsilon: 0.1, attack: fgsm_rescaled}}
- id: audit-converged-lenet
  words: For LeNet, ten times the attack's budget lowers the accuracy by less than a point.
  source: Our check on the audit
  tests:
    - {protocol: adaptive, experiment: budget-lenet, metric: adversarial_accuracy, where: {attack: adaptive},
       treatment: {budget: usual}, control: {budget: large}, each: sebr_lambda, below: 0.01}
- id: audit-converged-adversarial
  words: After adversarial training, ten times the attack's budget lowers the MLP's accuracy by less than a point.
  source: Our check on the audit
  tests:
    - {protocol: adaptive, experiment: budget-adversarial, metric: adversarial_accuracy, where: {attack: adaptive},
       treatment: {budget: usual}, control: {budget: large}, each: sebr_lambda, below: 0.01}
- id: audit-masking-adversarial
  words: With SEBR and adversarial training, large logits mask FGSM, so that it overstates the MLP's accuracy at ε = 0.3.
  source: Our question
  tests:
    - {protocol: rescaled, experiment: rescaled-adversarial, metric: adversarial_accuracy, above: 0,
       where: {epsilon: 0.3, sebr_lambda: 0.02}, treatment: {attack: fgsm}, control: {attack: fgsm_rescaled}}
- id: audit-unmasked-adversarial
  words: After adversarial training, the MLP still gains from SEBR under FGSM at ε = 0.3 once the logits are rescaled.
  source: Our question
  tests:
    - {protocol: rescaled, experiment: rescaled-adversarial, metric: adversarial_accuracy, along: sebr_lambda, above: 0,
       where: {epsilon: 0.3, attack: fgsm_rescaled}}
