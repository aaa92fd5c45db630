"""What a rewrite could change. A certain difference raises `Declined`; a possible one, a doubt, makes it unsafe."""
