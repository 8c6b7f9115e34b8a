# yaml-language-server: $schema=../study.schema.json
title: Do the claims of Blaas & Roberts depend on the recipe?
description: >
  The paper gives no optimiser settings. Its claims are judged under eleven of the twelve SGD recipes of the tuning study,
  with its own attacks, and the verdicts are counted. Recipe c is left out, because one of its 24 runs diverges, on
  Fashion-MNIST at α² = 0.1, and a mean needs every seed.
claims: [blaas]
experiments:
  guesses:
    title: Eleven guesses at the recipe
    extends: tuning.recipes
    data: {validation_size: 0}
    grid:
      recipe:
        a: {training: {learning_rate: 0.2, initial_mean_scale: 0.02, initial_std: 0.05}}
        b: {training: {learning_rate: 0.3, initial_mean_scale: 0.03, initial_std: 0.05}}
        d: {training: {learning_rate: 0.3, initial_mean_scale: 0.02, initial_std: 0.011}}
        e: {training: {learning_rate: 0.5, initial_mean_scale: 0.02, initial_std: 0.05}}
        f: {training: {learning_rate: 0.03, momentum: 0.9, initial_mean_scale: 0.02, initial_std: 0.05}}
        g: {training: {learning_rate: 0.05, momentum: 0.9, initial_mean_scale: 0.02, initial_std: 0.05}}
        h: {training: {learning_rate: 0.03, momentum: 0.9, initial_mean_scale: 0.02, initial_std: 0.02}}
        i: {training: {learning_rate: 0.1, momentum: 0.9, initial_mean_scale: 0.01, initial_std: 0.05}}
        j: {training: {learning_rate: 0.06, momentum: 0.9, initial_mean_scale: 0.01, initial_std: 0.02}}
        k: {training: {learning_rate: 0.3, initial_mean_scale: 0.04, initial_std: 0.05}}
        l: {training: {learning_rate: 0.3, initial_mean_scale: 0.05, initial_std: 0.05}}
      dataset: [mnist, fashion-mnist]
      seed: [10, 20, 30]
    attacks: {method: [pgd_sign, pgd_gradient, pgd_mean], epsilon: 0.1}
    origins:
      recipe: assumed
      seed: reduced
      dataset: stated
      attacks.method: stated
      attacks.epsilon: stated
      attacks.steps: stated
      attacks.random_start: stated
tables:
  accuracy:
    <<: &by-recipe {experiment: guesses, rows: [dataset, recipe], across: prior_variance, bold: false}
    title: Accuracy under each recipe
    columns: [clean_accuracy, adversarial_accuracy]
  constant: {<<: *by-recipe, title: The Lipschitz estimate under each recipe, columns: [posterior_lipschitz_l2]}
