"""From study files to drafts of their experiments, with every mistake named at its place."""
