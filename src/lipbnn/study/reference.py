"""`python -m lipbnn.study.reference` rewrites `docs/reference/settings.md` and the schema."""

from lipbnn.study.authoring.manual import write_generated_files

if __name__ == "__main__":
    write_generated_files()
