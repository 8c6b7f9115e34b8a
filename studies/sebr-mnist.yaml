# yaml-language-server: $schema=study.schema.json
title: Does SEBR's headline result survive?
description: >
  The largest gain that Zhang et al. report, that of the MLP on MNIST, under their attacks and under the audit's. These
  are six of the runs of sebr-small: the authors' network and settings on all 60,000 training images, but 10 epochs in
  place of 50 and one sample per step in place of 15. A verdict is about these runs.
cost: about 30 min on two cores
role: part
statistics: joint
claims: [sebr]
experiments:
  mlp-mnist:
    title: MLP on MNIST
    description: >
      The first block of Table 2, and Figures 1 and 2. The attacks follow the authors' code: they use the mean network's
      gradient, are not clipped to [0, 1], and are scored on the mean logits of five samples.
    extends: sebr-small.mlp-mnist
    report: {published: sebr}
  audit-mlp-mnist:
    title: Under the adaptive attack
    description: >
      The adaptive attack, first with the authors' threat model and predictor, then clipped to [0, 1] and against the
      posterior predictive. To save time it has one start and three samples per gradient, so the true accuracies can
      only be lower.
    extends: audit-sebr.audit-mlp-mnist
    grid:
      defence: {none: {}, sebr: {sebr_lambda: 0.02}}
  audit-masking: {extends: audit-sebr.audit-masking, title: Masking checks}
  uncertainty: {extends: sebr-small.uncertainty, title: Uncertainty under FGSM, description: Figure 4 of the paper.}
  timing:
    title: Time per epoch
    description: Table 1 of the paper. Times depend on the hardware, so compare their ratios.
    extends: sebr-small.timing
    report: {published: sebr-timing}
