"""What earlier releases stored, brought to today's form once, as it is opened.

No other code knows that there were older formats.
"""
