# yaml-language-server: $schema=study.schema.json
title: Does SEBR's largest gain survive at the paper's own scale?
description: >
  The MLP on MNIST with all of the authors' settings, their 15 samples per step among them, under the attacks of
  audit-long. The adaptive attack has the authors' predictor, one start and three samples per gradient.
cost: a GPU or a cluster
role: part
statistics: joint
claims: [sebr, attack-checks]
experiments:
  curve-mlp-mnist:
    <<: &full
      training: {samples: 15}
      origins: {training.samples: code}
    title: MLP on MNIST
    description: The attack is not clipped to [0, 1], as in the authors' code.
    extends: audit-long.curve-mlp-mnist
    report: &curve {section: "Does SEBR's gain survive the adaptive attack?"}
  clipped-mlp-mnist:
    <<: *full
    title: MLP on MNIST, clipped
    extends: audit-long.clipped-mlp-mnist
    report: *curve
  rescaled:
    <<: *full
    title: MLP on MNIST
    extends: audit-long.rescaled
    report: {section: "Do larger logits mask FGSM?"}
