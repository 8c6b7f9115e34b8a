# Every evaluation has the inputs and the script of `attack`. Its settings say what is measured.


# Lipschitz constants of one run's prior and posterior.
use rule attack as lipschitz with:
    wildcard_constraints:
        evaluation=r"lipschitz-\w+",


# Certified accuracy and robustness radii of one run.
use rule attack as certificate with:
    wildcard_constraints:
        evaluation=r"certificate-\w+",
