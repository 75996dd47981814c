"""Fine-tune a language model with Hugging Face's Trainer. It is written for CUDA, and knows nothing of Teletensor.

pip install transformers accelerate
teletensor run --address gpu-box examples/fine_tune.py --steps 30
"""

import argparse

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    Trainer,
    TrainingArguments,
)

NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--rate", type=float, default=2e-4)
    parser.add_argument("--out", default="fine-tuned")
    options = parser.parse_args()
    assert torch.cuda.is_available(), "this script needs a GPU"

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(options.model).cuda()
    sentences = [f"the digit {digit} is spelled {word} ." for digit, word in enumerate(NUMBERS)]
    dataset = [tokenizer(sentence) for sentence in sentences]

    trainer = Trainer(
        model,
        TrainingArguments(
            options.out,
            max_steps=options.steps,
            learning_rate=options.rate,
            per_device_train_batch_size=5,
            logging_steps=10,
            report_to="none",
            disable_tqdm=True,
        ),
        data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
        train_dataset=dataset,
        eval_dataset=dataset,
    )
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    print(f"loss {before:.3f} -> {trainer.evaluate()['eval_loss']:.3f} on {torch.cuda.get_device_name()}")
    trainer.save_model()

    prompt = tokenizer("the digit 7 is spelled", return_tensors="pt").to("cuda")
    print(tokenizer.decode(model.generate(**prompt, max_new_tokens=2, pad_token_id=tokenizer.eos_token_id)[0]))


if __name__ == "__main__":
    main()
