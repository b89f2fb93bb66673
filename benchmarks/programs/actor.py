"""An account as an asyncio actor, with one coroutine for each of its two behaviours."""

import asyncio

from tco import tco


@tco
async def active(mailbox, balance):
    kind, amount = await mailbox.get()
    if kind == "deposit":
        return await active(mailbox, balance + amount)
    if kind == "freeze":
        return await frozen(mailbox, balance)
    return balance


async def frozen(mailbox, balance):
    kind, _ = await mailbox.get()
    if kind == "thaw":
        return await active(mailbox, balance)
    return await frozen(mailbox, balance)


async def active_loop(mailbox, balance):
    while True:
        kind, amount = await mailbox.get()
        if kind == "deposit":
            balance += amount
        elif kind == "freeze":
            while kind != "thaw":
                kind, _ = await mailbox.get()
        else:
            return balance


async def converse(messages):
    mailbox = asyncio.Queue(100)
    account = asyncio.create_task(active(mailbox, 0))
    await asyncio.gather(account, send(messages, mailbox))
    return account.result()


async def send(messages, mailbox):
    for message in messages:
        await mailbox.put(message)


def sample():
    return [("deposit", 5), ("deposit", 2), ("freeze", 0), ("deposit", 100), ("thaw", 0)] * 2000 + [("close", 0)]


def run(messages):
    return asyncio.run(converse(messages))
