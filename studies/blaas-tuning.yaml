# yaml-language-server: $schema=study.schema.json
title: Choosing the recipe for Blaas & Roberts
description: >
  The optimiser settings that the paper omits, tried on MNIST validation images with a seed that no other study uses.
  The recipe in blaas.yaml misses the fewest of the paper's accuracy and posterior Lipschitz cells and, among those that
  tie, lies nearest to its clean accuracies.
cost: about 3 min on two cores
role: tuning
experiments:
  recipes:
    title: Candidate recipes
    extends: blaas.blaas
    data: {validation_size: 10000}
    attacks: []
    dataset: mnist
    seed: 1
    grid:
      recipe:
        a: {training: {learning_rate: 0.2, initial_mean_scale: 0.02, initial_std: 0.05}}
        b: {training: {learning_rate: 0.3, initial_mean_scale: 0.03, initial_std: 0.05}}
        c: {training: {learning_rate: 0.5, initial_mean_scale: 0.03, initial_std: 0.05}}
        d: {training: {learning_rate: 0.3, initial_mean_scale: 0.02, initial_std: 0.011}}
        e: {training: {learning_rate: 0.5, initial_mean_scale: 0.02, initial_std: 0.05}}
        f: {training: {learning_rate: 0.03, momentum: 0.9, initial_mean_scale: 0.02, initial_std: 0.05}}
        g: {training: {learning_rate: 0.05, momentum: 0.9, initial_mean_scale: 0.02, initial_std: 0.05}}
        h: {training: {learning_rate: 0.03, momentum: 0.9, initial_mean_scale: 0.02, initial_std: 0.02}}
        i: {training: {learning_rate: 0.1, momentum: 0.9, initial_mean_scale: 0.01, initial_std: 0.05}}
        j: {training: {learning_rate: 0.06, momentum: 0.9, initial_mean_scale: 0.01, initial_std: 0.02}}
        k: {training: {learning_rate: 0.3, initial_mean_scale: 0.04, initial_std: 0.05}}
        l: {training: {learning_rate: 0.3, initial_mean_scale: 0.05, initial_std: 0.05}}
    report: {published: blaas}
  converged:
    title: Candidates for the audit's well-converging recipe
    description: Take the one with the lowest negative ELBO, summed over the variances.
    extends: recipes
    training: {optimizer: adam, schedule: cosine, initial_mean_scale: 0.1}
    lipschitz: false
    grid:
      recipe: null
      learning_rate: [0.003, 0.01, 0.03]
