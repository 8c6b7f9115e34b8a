"""Tables, figures and the HTML report, made from a study's result files. Never imports torch."""
