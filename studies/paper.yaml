# yaml-language-server: $schema=study.schema.json
title: Two papers on Lipschitz constants and the robustness of Bayesian neural networks
description: Blaas & Roberts and Zhang et al., both at their own scale.
cost: a GPU or a cluster
include: [blaas, sebr]
