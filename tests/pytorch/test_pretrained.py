"""A model with real weights, from the Hugging Face hub."""

import pytest
import transformers

MODEL = "distilbert/distilgpt2"


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_distilgpt2_generates_the_tokens_of_the_cpu(place):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    here, there = (transformers.AutoModelForCausalLM.from_pretrained(MODEL).to(device) for device in ("cpu", place))
    for text in ("The meaning of life is", "In 1969, astronauts landed on the"):
        prompt = tokenizer(text, return_tensors="pt")
        expected = here.generate(**prompt, max_new_tokens=30)
        assert there.generate(**prompt.to(place), max_new_tokens=30).tolist() == expected.tolist()
