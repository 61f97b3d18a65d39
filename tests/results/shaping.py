def shaped(shaping, result):
    return shaping.selected(shaping.checked(result))
