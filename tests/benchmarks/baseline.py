"""Conventional PyTorch, to measure against: float32, eager, and a DataLoader with per-image transforms."""

import os

import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

EPS = 8 / 255


class Pictures(Dataset):
    def __init__(self, images, augment):
        crop_flip = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
        self.set = images
        self.transform = transforms.Compose([*crop_flip * augment, transforms.ToTensor()])

    def __len__(self):
        return len(self.set)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.set.images[index])), self.set.labels[index]


def batches(images, device, *, size=512, augment=False):
    workers, cuda = min(8, os.cpu_count()), device.type == "cuda"
    loader = DataLoader(Pictures(images, augment), size, shuffle=augment, num_workers=workers, pin_memory=cuda)
    return ((pixels.to(device), labels.to(device)) for pixels, labels in loader)


def train(network, data, device, *, epochs, size=512, lr=0.1, decay=1e-4, augment=True, attack=None):
    """Reads the loss back at every step, and tests after every epoch. Returns the last accuracy."""
    optimizer = torch.optim.SGD(network.to(device).parameters(), lr, momentum=0.9, weight_decay=decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        network.train()
        for images, labels in batches(data.train, device, size=size, augment=augment):
            images = attack(network, images, labels) if attack else images
            optimizer.zero_grad()
            loss = F.cross_entropy(network(images), labels)
            loss.backward()
            optimizer.step()
            loss.item()
        schedule.step()
        network.eval()
        with torch.no_grad():
            correct = sum((network(x).argmax(1) == y).sum().item() for x, y in batches(data.test, device))
    return 100 * correct / len(data.test)


def input_gradient(network, images, labels):
    images = images.detach().requires_grad_()
    F.cross_entropy(network(images), labels).backward()
    return images.grad


def pgd(network, images, labels):
    attacked = images
    for _ in range(7):
        attacked = attacked + EPS / 4 * input_gradient(network, attacked, labels).sign()
        attacked = attacked.clamp(images - EPS, images + EPS).clamp(0, 1)
    return attacked


def pil(data, device):
    classes = data.train.num_classes
    layers = [nn.Linear(width, classes, bias=False) for width in (data.train.images[0].size, classes)]
    network = nn.Sequential(nn.Flatten(), *layers)
    train(network, data, device, epochs=30, lr=0.003, decay=0, augment=False)
    poisoned = []
    for images, labels in batches(data.train, device):
        delta = torch.empty_like(images).uniform_(-EPS, EPS)
        for _ in range(30):
            delta.requires_grad_()
            hiding = -network(images - delta).log_softmax(1).mean()
            (0.9 * F.cross_entropy(network(delta), labels) + 0.1 * hiding).backward()
            delta = (delta.detach() - EPS / 10 * delta.grad.sign()).clamp(-EPS, EPS)
        poisoned.append((images - delta).clamp(0, 1).cpu())
    return torch.cat(poisoned)


def spectra(network, images, device):
    for image in images.load(slice(None), device)[0]:
        torch.linalg.svdvals(torch.autograd.functional.jacobian(network, image[None]).reshape(images.num_classes, -1))


def unit_gradient_sum(network, images, device):
    total, parameters = 0, list(network.parameters())
    for image, label in zip(*images.load(slice(None), device), strict=True):
        parts = torch.autograd.grad(F.cross_entropy(network(image[None]), label[None]), parameters)
        total += F.normalize(torch.cat([part.flatten() for part in parts]), dim=0)
    return total
