"""Runs lm-eval, and scores a reply that has no content by its reasoning.

A reasoning parser leaves the content null when the model never closes its
thinking. lm-eval alone scores that as wrong, and InferenceX does not.
"""

import runpy

from lm_eval.models.openai_completions import LocalChatCompletion

parse_content = LocalChatCompletion.parse_generations


def parse_content_or_reasoning(outputs, **options):
    for reply in outputs if isinstance(outputs, list) else [outputs]:
        for choice in (reply or {}).get("choices") or []:
            message = choice.get("message")
            if message is not None and not message.get("content"):
                # Later releases of vLLM use the second name.
                message["content"] = message.get("reasoning_content") or message.get("reasoning") or ""
    return parse_content(outputs, **options)


LocalChatCompletion.parse_generations = staticmethod(parse_content_or_reasoning)

if __name__ == "__main__":
    runpy.run_module("lm_eval", run_name="__main__")
