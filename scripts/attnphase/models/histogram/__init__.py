"""The histogram task: an ordinary transformer that counts tokens, by position or by meaning."""
