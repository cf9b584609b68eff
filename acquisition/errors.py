"""The one error that users meet."""


class UserError(ValueError):
    """Something that the user can put right. The message names the cause and the remedy."""
