"""`python -m lipbnn.study.reference` rewrites `docs/reference/settings.md` and the schema."""

from lipbnn.files import write_text
from lipbnn.study.authoring.manual import generated_files

if __name__ == "__main__":
    for path, text in generated_files().items():
        write_text(path, text)
