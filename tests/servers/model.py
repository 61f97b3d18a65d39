"""A stand-in for a model behind an OpenAI-compatible API. It plans from the conversation, and cannot add."""

import ast
import json
import uuid

from tests.servers.scripted import ScriptedServer

OPERATIONS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}


class Next(Exception):
    """The call to make."""


def arithmetic(prompt, replies):
    """Asks for a forbidden tool, garbles an argument, and then walks the expression, encoding twice."""
    if not replies:
        raise Next("start_forecast", {"location": "Oslo"})
    if len(replies) == 1:
        raise Next("add", {"a": "fifty", "b": 1})
    results = iter(replies[2:])

    def value(node):
        if isinstance(node, ast.Constant):
            return node.value
        arguments = {"a": value(node.left), "b": value(node.right)}
        if (result := next(results, None)) is None:
            raise Next(OPERATIONS[type(node.op)], json.dumps(arguments))
        return json.loads(result)

    return value(ast.parse(prompt.replace("^", "**"), mode="eval").body)


def in_turn(*calls):
    """A plan that makes these calls, and answers with the last reply."""

    def plan(prompt, replies):
        if len(replies) < len(calls):
            raise Next(*calls[len(replies)])
        return replies[-1]

    return plan


class Model(ScriptedServer):
    def __init__(self):
        super().__init__()
        self.plan = arithmetic
        self.gate = self._complete
        self.connection = {
            "conn_type": "pydanticai",
            "host": f"{self.origin}/v1",
            "password": "key-of-the-model",
        }
        self.extra = {"model": "openai-chat:stand-in"}

    def offered(self):
        return [tool["function"]["name"] for tool in self.requests[-1].message["tools"]]

    def _complete(self, request):
        messages = request.message["messages"]
        prompt = next(message["content"] for message in messages if message["role"] == "user")
        try:
            answer = self.plan(
                prompt, [message["content"] for message in messages if message["role"] == "tool"]
            )
            if "final_result" in self.offered():
                raise Next("final_result", {"response": answer})
            message = {"content": str(answer)}
        except Next as call:
            function = {"name": call.args[0], "arguments": json.dumps(call.args[1])}
            message = {"tool_calls": [{"id": uuid.uuid4().hex, "type": "function", "function": function}]}
        except ConnectionRefusedError:
            request.reply(400, {"error": {"message": "out of credit"}})
            return True
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
        completion = {"id": "1", "object": "chat.completion", "created": 1, "model": "stand-in"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        request.reply(200, completion | {"choices": [choice], "usage": usage})
        return True
