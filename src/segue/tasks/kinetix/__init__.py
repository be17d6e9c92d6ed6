"""The twelve Kinetix levels of the RTC paper (Black, Galliker and Levine, 2025)."""

from pathlib import Path

from segue.core.assets import Asset
from segue.core.task import Task

UPSTREAM = (
    "https://raw.githubusercontent.com/Physical-Intelligence/real-time-chunking-kinetix/"
    "cc6c5f5d7126bd3a7e58f1a28a9699152f465eb9/worlds/l"
)
SHA256 = {
    "car_launch": "42d1df84c703d2daf6e0f13db8d24f3f3bc8896fee07f8b40aef0f2e84946f89",
    "cartpole_thrust": "ac9a36a985b2232100366026866c11ccb7783f96ee453197c481253757e6be23",
    "catapult": "e8f159cebd3bf7b4ae3a6fbd0d447e0682a55798430570e80c701648fdf40974",
    "catcher_v3": "295e345ba2ae4933f60ed68f9fb02388075eef91fec748a892710d098cd652a3",
    "chain_lander": "f38e88c59d3b6bf7d0b57677e7d900498711425f544a603e95f0e00516ed6457",
    "grasp_easy": "a1d41d62a35234ba2a1874d05a8a9a386bb35c4664fcf53d047fd7799e0071a5",
    "h17_unicycle": "3f981f0bde771ccece0355cb9b81ec72c72c73e0be2cf40c491ccebcdb69514a",
    "hard_lunar_lander": "867e87f81b29bfaa2293a8956685c27a7aa697b04a280ded6714e9c6403cc40f",
    "mjc_half_cheetah": "6b4ec8a866eeec640a74f947300d9c890330252c081c2bbfc84362e4bcdfa514",
    "mjc_swimmer": "3804348cb20234cf292990f6df66622a7d7b1eac8ccfc7e8c886964743759a0c",
    "mjc_walker": "ec439be32710102d66df2be05977f4a6881de9ce8884bb48af0c833cb3673043",
    "trampoline": "35422286b9e42502802a99c840f792e9afe24b4890aa44e8f4688ce421e381ad",
}
NAMES = tuple(SHA256)


def level_file(name: str) -> Path:
    return Asset(f"kinetix/levels/{name}.json", {f"{UPSTREAM}/{name}.json": SHA256[name]}).path()


def make(name: str) -> Task:
    from segue.tasks.kinetix.stock import StockEngine
    from segue.tasks.kinetix.task import Kinetix

    return Kinetix("kinetix", name, StockEngine)
