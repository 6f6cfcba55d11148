"""The errors, warnings and limits that every layer of the template language shares."""
