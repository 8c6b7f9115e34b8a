# yaml-language-server: $schema=study.schema.json
title: Which claims survive?
description: >
  The runs of the blaas and sebr-small studies, under an adaptive attack, masking checks, certificates and controls.
  Our scale and assumptions differ from the authors': Blaas & Roberts do not give their optimiser settings, and the
  SEBR networks here train for a fifth of the paper's epochs with one sample per step. A verdict is about these runs.
  Feng et al., "Attacking Bayes", have challenged claims of this kind before.
cost: about 2.7 h on two cores
statistics: joint
include: [audit-blaas, audit-exact, audit-sebr]
