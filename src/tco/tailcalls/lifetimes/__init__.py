"""Keeping alive what eliminated frames would have kept.

What a call leaves behind waits in a *window* for 1,000 calls, with no look at it. Now and then some of it is weighed,
and only a value that is found large is let go early. Nothing here runs the user's code.
"""
