"""What is a secret, and its masking."""
