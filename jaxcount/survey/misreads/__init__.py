"""What could be read two ways. Each finding is a question, which stops the run until the config answers it."""
