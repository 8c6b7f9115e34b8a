"""A folder for a co-author or a journal, which reruns a study and compares it with the original."""
