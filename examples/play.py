"""Play tic-tac-toe or Connect Four against a trained policy, in the terminal.

rltool train agent=ppo env=pettingzoo/classic/tictactoe_v3
python examples/play.py RUN_DIR
"""

import sys

import numpy as np
from pettingzoo.classic import connect_four_v3, tictactoe_v3

import rltool


def drawn(board):
    """From the person's side. In tic-tac-toe a free square shows its number."""
    marks = np.where(board[..., 0], "X", np.where(board[..., 1], "O", "."))
    if marks.size == 9:
        rows = np.where(marks == ".", np.arange(1, 10).reshape(3, 3).astype(str), marks)
    else:
        rows = [*marks, "1234567"]
    return "\n" + "\n".join(" ".join(row) for row in rows)


def ask(seen):
    legal = [str(move + 1) for move in np.flatnonzero(seen["action_mask"])]
    print(drawn(seen["observation"]))
    while (answer := input("You are X. Your move: ").strip()) not in legal:
        print(f"Choose one of {', '.join(legal)}.")
    return int(answer) - 1


def play(policy, game, person):
    game.reset()
    policy.reset()
    while not any(game.terminations.values()):
        seen = game.observe(game.agent_selection)
        game.step(ask(seen) if game.agent_selection == person else policy.sample(seen))
    print(drawn(game.observe(person)["observation"]))
    print({1: "You win.", 0: "A draw.", -1: "You lose."}[game.rewards[person]])


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["second"]):
        sys.exit("usage: python play.py RUN_DIR [second]")
    policy = rltool.load_policy(sys.argv[1])
    game = (tictactoe_v3 if policy.action_space.n == 9 else connect_four_v3).env()
    try:
        play(policy, game, game.possible_agents[len(sys.argv) - 2])
    except (EOFError, KeyboardInterrupt):
        print()
