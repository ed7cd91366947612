"""The three tables of Utkin's talk, under each plausible answer to what the slides leave open."""
