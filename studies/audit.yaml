# yaml-language-server: $schema=study.schema.json
title: Which claims survive?
description: >
  The claims of both papers, under an adaptive attack, masking checks and certificates. The runs are those of the studies
  blaas and sebr-long, and more of the same. Blaas & Roberts do not give their optimiser settings, and the wide MLP of
  Zhang et al. trains here with one sample per step in place of 15, so a verdict is about these runs.
cost: about 10 h on two cores
figures: {main: recipes-overview}
include: [parts/audit-blaas, parts/audit-recipes, parts/audit-exact, parts/audit-predictive, parts/audit-sebr]
