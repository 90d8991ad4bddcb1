"""The tools that run inside a soul, under Hermes' names and with its arguments. One module holds one family.

    class Roll(Arguments):
        sides: int = Field(6, ge=2)

    @tool(needs=[Dice.dice_roll], covers=[Dice.dice_roll], ignores=["seed"], about=lambda box: f"You hold {...}.")
    def roll(box: Toolbox, args: Roll) -> str:
        "Roll a die."
        return f"It shows {box.use(Dice.dice_roll, sides=args.sides)}."

A tool has no authority: all that leaves the soul is a capability's method, which Prime checks. `zoo methods` imports
these modules too, so each imports `souls.hermes` only inside its functions, and names that module in `preload.py`.
"""
