"""Questions to the client: elicitation, sampling and roots.

A function that asks something new is unwound, and runs again once the client has answered.
`question.py` has what can be asked, and `replay.py` how the answers get back to the function.
"""
