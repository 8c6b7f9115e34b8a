# The claims of Blaas & Roberts. `paper` tests them as the paper does, with our guess at its recipe. `audit` tests them
# on posteriors trained with Adam, and `recipes` under each of eleven SGD recipes.

# The next three are the hope with which the paper starts, step by step. It finds that hope only partly borne out.
- id: blaas-step-1
  words: Tightening the prior from α² = 10 to 1 raises the accuracy under attack.
  source: The hope of Blaas & Roberts, not their finding
  tests:
    - &step {protocol: audit, experiment: recipes, metric: adversarial_accuracy, each: dataset, above: 0,
       where: {attack: strongest, recipe: adam}, treatment: {prior_variance: 1}, control: {prior_variance: 10},
       note: "Under the strongest attack, adaptive included"}

- id: blaas-step-2
  words: Tightening the prior from α² = 1 to 0.1 raises the accuracy under attack.
  source: The same hope
  tests:
    - {<<: *step, treatment: {prior_variance: 0.1}, control: {prior_variance: 1}}

- id: blaas-step-3
  words: Tightening the prior from α² = 0.1 to 0.01 raises the accuracy under attack.
  source: The same hope
  tests:
    - {<<: *step, treatment: {prior_variance: 0.01}, control: {prior_variance: 0.1}}

- id: blaas-prior-constant
  words: The prior has a Lipschitz constant that Eq. 10 measures, and it rises with α².
  source: Blaas & Roberts, Tables 1 and 2
  tests:
    - {protocol: paper, experiment: blaas, metric: prior_lipschitz_l2, along: prior_variance, each: dataset,
       effect: ratio, above: 1, note: Each step up in α² at T = 100}
    - {protocol: audit, experiment: prior-samples, metric: prior_lipschitz_l2_by_samples, each: dataset,
       treatment: {samples: 10000}, control: {samples: 100}, effect: ratio, above: 0.5,
       note: "A real constant keeps half its value from T = 100 to T = 10,000"}

- id: blaas-prior-bound
  words: Proposition 1's bound for the prior rises with α².
  source: Blaas & Roberts, Proposition 2
  tests:
    - {protocol: audit, experiment: recipes, metric: prior_product_bound, where: {recipe: adam},
       along: prior_variance, each: dataset, effect: ratio, above: 1, note: Each step up in α²}

- id: blaas-posterior-constant
  words: A smaller α² gives the posterior a smaller Lipschitz estimate.
  source: Blaas & Roberts, Tables 1 and 2
  tests:
    - &estimate {protocol: paper, experiment: blaas, metric: posterior_lipschitz_l2, along: prior_variance,
       each: dataset, above: 0, guessed: true, note: "Their estimate, Eq. 10, at each step up in α²"}
    - {<<: *estimate, protocol: audit, experiment: recipes, where: {recipe: adam}}
    - {<<: *estimate, protocol: recipes, experiment: guesses, across: recipe}

- id: blaas-true-constant
  words: A smaller α² gives the posterior a smaller Lipschitz constant.
  source: Blaas & Roberts, Contributions. They measure only a lower bound.
  tests:
    - {<<: *estimate, protocol: audit, experiment: recipes, where: {recipe: adam}, metric: bracket_lower,
       upper: bracket_upper, effect: ratio, above: 1, note: "Of ten fixed samples, between its bounds"}

- id: blaas-bound
  words: Proposition 1's bound for the posterior rises with α².
  source: Blaas & Roberts, Corollary 1
  tests:
    - &bound {protocol: paper, experiment: blaas, metric: product_bound, along: prior_variance, each: dataset,
       effect: ratio, above: 1, guessed: true, note: Each step up in α²}
    - {<<: *bound, protocol: audit, experiment: recipes, where: {recipe: adam}}
    - {<<: *bound, protocol: recipes, experiment: guesses, across: recipe}

- id: blaas-collapse
  words: On MNIST, the posterior stays a constant function at α² = 0.01.
  source: Blaas & Roberts, Experiment 1
  tests:
    - &collapse {protocol: paper, experiment: blaas, metric: clean_accuracy, below: 0.15, guessed: true,
       where: {dataset: mnist, prior_variance: 0.01}, note: Clean accuracy stays near chance}
    - {<<: *collapse, protocol: audit, experiment: recipes, where: {dataset: mnist, prior_variance: 0.01, recipe: adam},
       guessed: false, note: "With Adam in place of their SGD: is it the posterior, or the optimiser?"}
    - {<<: *collapse, protocol: recipes, experiment: guesses, across: recipe}

- id: blaas-loss
  words: On MNIST, the adversarial loss rises with α².
  source: Blaas & Roberts, Table 1
  tests:
    - &loss {protocol: paper, experiment: blaas, metric: adversarial_loss, where: {dataset: mnist, attack: strongest},
       along: prior_variance, above: 0, guessed: true, note: Each step up in α²}
    # The adaptive attack stops once an image is misclassified, so its loss and net accuracy are no worst cases.
    - {<<: *loss, protocol: audit, experiment: recipes, where: {dataset: mnist, attack: pgd_sign, recipe: adam}}
    - {<<: *loss, protocol: recipes, experiment: guesses, across: recipe}

- id: blaas-sensitive
  words: "Robustness is sensitive to the prior: the adversarial loss is higher at α² = 10 than at α² = 0.1."
  source: Blaas & Roberts, abstract and Tables 1 and 2
  tests:
    - &sensitive {protocol: paper, experiment: blaas, metric: adversarial_loss, where: {attack: strongest},
       each: dataset, treatment: {prior_variance: 10}, control: {prior_variance: 0.1}, above: 0, guessed: true}
    - {<<: *sensitive, protocol: audit, experiment: recipes, where: {attack: pgd_sign, recipe: adam}}
    - {<<: *sensitive, protocol: recipes, experiment: guesses, across: recipe}

- id: blaas-mnist-reversal
  words: On MNIST, α² = 1 is more accurate under attack than α² = 0.1, despite its larger constant.
  source: Blaas & Roberts, Experiment 1
  tests:
    - &reversal {protocol: paper, experiment: blaas, metric: adversarial_accuracy, above: 0, guessed: true,
       where: {dataset: mnist, attack: strongest}, treatment: {prior_variance: 1}, control: {prior_variance: 0.1},
       note: Under the strongest attack}
    - {<<: *reversal, protocol: audit, experiment: recipes, where: {dataset: mnist, attack: strongest, recipe: adam}}
    - {<<: *reversal, protocol: recipes, experiment: guesses, across: recipe}

- id: blaas-fashion-reversal
  words: On Fashion-MNIST, net adversarial accuracy is higher at α² = 10 than at α² = 0.1.
  source: Blaas & Roberts, Experiment 2, who call the increase marginal
  tests:
    - &net {protocol: paper, experiment: blaas, metric: net_adversarial_accuracy, above: 0, guessed: true,
       where: {dataset: fashion-mnist, attack: strongest},
       treatment: {prior_variance: 10}, control: {prior_variance: 0.1}}
    - {<<: *net, protocol: audit, experiment: recipes, where: {dataset: fashion-mnist, attack: pgd_sign, recipe: adam}}
    - {<<: *net, protocol: recipes, experiment: guesses, across: recipe}
