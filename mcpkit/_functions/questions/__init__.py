"""Questions to the client: elicitation, sampling and roots.

`question.py` has what can be asked, `asker.py` the function's side, and `conversation.py` the
client's. By default a function pauses at a question. Under `replay=True` it is unwound, and
runs again from the top once the client has answered.
"""
