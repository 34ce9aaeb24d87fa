"""Guards over text, such as masking personal data before it is remembered."""
