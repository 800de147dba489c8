from pydantic import BaseModel, field_validator


class Even(BaseModel):
    id: int

    @field_validator("id")
    @classmethod
    def is_even(cls, value):
        if value % 2:
            raise ValueError("odd")
        return value
