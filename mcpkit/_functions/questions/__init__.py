"""Questions to the client: elicitation, sampling and roots.

`question.py` defines what can be asked, `asker.py` is the function's side, and `conversation.py`
is the client's side. By default a function pauses at a question. Under `replay=True` an exception
ends the function, and it runs again from the top once the client has answered.
"""
