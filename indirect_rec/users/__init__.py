"""From user ids, histories, profiles and answers to vectors."""
