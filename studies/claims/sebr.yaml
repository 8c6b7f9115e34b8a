# The claims on Zhang et al. `paper` tests with the authors' attacks. `adaptive` keeps their threat model and their
# predictor, and takes the accuracy under the adaptive attack, averaged over ε from 0.
- id: sebr-mlp
  words: Under each attack and radius of the paper's Table 2, SEBR makes the MLP more robust.
  source: Zhang et al., Table 2
  tests:
    - &paper {protocol: paper, experiment: mlp-mnist, metric: adversarial_accuracy, along: sebr_lambda, above: 0,
       where: {attack: [fgsm, pgd_released]}, each: [attack, epsilon], note: Under FGSM and PGD at each ε}
    - {<<: *paper, experiment: mlp-fashion, guessed: true}

- id: sebr-lenet
  words: Under each attack and radius of the paper's Table 2, SEBR makes LeNet more robust.
  source: Zhang et al., Table 2
  tests:
    - {<<: *paper, experiment: lenet-mnist, guessed: true}
    - {<<: *paper, experiment: lenet-fashion, guessed: true}

- id: sebr-masking
  words: With SEBR, large logits mask FGSM, so that it overstates the accuracy of MNIST's MLP at ε = 0.16.
  source: Our question
  tests:
    - {protocol: rescaled, experiment: rescaled, metric: adversarial_accuracy, above: 0,
       where: {epsilon: 0.16, sebr_lambda: 0.02}, treatment: {attack: fgsm}, control: {attack: fgsm_rescaled}}

- id: sebr-adaptive-mnist
  words: Under the adaptive attack, SEBR changes the accuracy of MNIST's MLP by less than 5 points.
  source: Our question. The bar is about half of the mean gain in the paper's Table 2.
  tests:
    - &small {protocol: adaptive, experiment: curve-mlp-mnist, metric: adversarial_area, along: sebr_lambda,
       above: -0.05, below: 0.05, note: Averaged over ε}
    - {<<: *small, experiment: clipped-mlp-mnist, note: "Averaged over ε, and clipped to [0, 1]"}

- id: sebr-adaptive-fashion
  words: Under the adaptive attack, SEBR makes Fashion-MNIST's MLP more robust.
  source: Zhang et al., Table 2, with our λ
  tests:
    - &gain {protocol: adaptive, experiment: curve-mlp-fashion, metric: adversarial_area, along: sebr_lambda,
       above: 0, guessed: true, note: Averaged over ε}
    - {<<: *gain, experiment: clipped-mlp-fashion, note: "Averaged over ε, and clipped to [0, 1]"}

- id: sebr-adaptive-lenet
  words: Under the adaptive attack, SEBR makes LeNet more robust.
  source: Zhang et al., Table 2, with our λ
  tests:
    - {<<: *gain, experiment: curve-lenet-mnist}
    - {<<: *gain, experiment: curve-lenet-fashion}

- id: sebr-adversarial-mlp
  words: After adversarial training, SEBR changes the MLP's accuracy under the adaptive attack by less than 5 points.
  source: Our question. The bar is about the mean gain in the paper's Table 3.
  tests:
    - {<<: *small, experiment: curve-mlp-adversarial, guessed: true}

- id: sebr-adversarial-lenet
  words: After adversarial training, SEBR still makes LeNet more robust under the adaptive attack.
  source: Zhang et al., Table 3, with our λ
  tests:
    - {<<: *gain, experiment: curve-lenet-adversarial}
