"""The shipped models. Each is read and hashed as a user's file is."""
