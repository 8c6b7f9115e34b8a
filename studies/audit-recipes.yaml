# yaml-language-server: $schema=study.schema.json
title: Do the claims of Blaas & Roberts depend on the recipe?
description: >
  The paper gives no optimiser settings. Its claims are judged under each of the twelve SGD recipes of blaas-tuning, with
  its own attacks, and the verdicts are counted.
cost: about 20 min on two cores
statistics: joint
claims: [blaas]
experiments:
  guesses:
    title: Twelve guesses at the recipe
    extends: blaas-tuning.recipes
    data: {validation_size: 0}
    grid:
      dataset: [mnist, fashion-mnist]
      seed: [10, 20, 30]
    attacks: {method: [pgd_sign, pgd_gradient, pgd_mean], epsilon: 0.1}
    origins: {recipe: assumed, seed: reduced}
