"""A tokenizer as a state machine: one function for each state, and one call for each character."""

from tco import tco


@tco
def between(text, i, tokens):
    if i == len(text):
        return tokens
    char = text[i]
    if char.isspace():
        return between(text, i + 1, tokens)
    if char.isdigit():
        return in_number(text, i, i + 1, tokens)
    if char.isalpha():
        return in_name(text, i, i + 1, tokens)
    if char == '"':
        return in_string(text, i + 1, i + 1, tokens)
    tokens.append(("operator", char))
    return between(text, i + 1, tokens)


def in_number(text, start, i, tokens):
    if i < len(text) and text[i].isdigit():
        return in_number(text, start, i + 1, tokens)
    tokens.append(("number", text[start:i]))
    return between(text, i, tokens)


def in_name(text, start, i, tokens):
    if i < len(text) and text[i].isalnum():
        return in_name(text, start, i + 1, tokens)
    tokens.append(("name", text[start:i]))
    return between(text, i, tokens)


def in_string(text, start, i, tokens):
    if i >= len(text):
        raise ValueError(f"unterminated string at {start}")
    if text[i] == '"':
        tokens.append(("string", text[start:i]))
        return between(text, i + 1, tokens)
    return in_string(text, start, i + (2 if text[i] == "\\" else 1), tokens)


def between_loop(text, i, tokens):
    while i != len(text):
        char, start = text[i], i
        i += 1
        if char.isspace():
            continue
        if char.isdigit():
            while i < len(text) and text[i].isdigit():
                i += 1
            tokens.append(("number", text[start:i]))
        elif char.isalpha():
            while i < len(text) and text[i].isalnum():
                i += 1
            tokens.append(("name", text[start:i]))
        elif char == '"':
            while i < len(text) and text[i] != '"':
                i += 2 if text[i] == "\\" else 1
            if i >= len(text):
                raise ValueError(f"unterminated string at {start + 1}")
            tokens.append(("string", text[start + 1 : i]))
            i += 1
        else:
            tokens.append(("operator", char))
    return tokens


def sample():
    return 'total2 = price * 1250 + label("say \\"hi\\"")\n' * 2500


def run(text):
    tokens = between(text, 0, [])
    return len(tokens), tokens[-6:]
